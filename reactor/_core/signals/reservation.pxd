from reactor._core.atomic cimport atomically
