# Compiled for two reasons: the audit hook sees every audited call of the process, and compiled
# code is not cut short by a KeyboardInterrupt.
