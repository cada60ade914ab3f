"""PyInstaller runs this when a program imports reactor."""

from reactor._pyinstaller import hidden_imports

hiddenimports = hidden_imports()
