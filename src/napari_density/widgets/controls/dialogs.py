"""Asking for files and folders."""

from pathlib import Path

from qtpy.QtWidgets import (
    QFileDialog,
    QWidget,
)


def ask_file(parent: QWidget, title: str, kinds: str) -> Path | None:
    chosen = QFileDialog.getOpenFileName(parent, title, "", kinds)[0]
    return Path(chosen) if chosen else None


def ask_new_file(parent: QWidget, title: str, name: str, kinds: str) -> Path | None:
    """The dialog has asked before it returns the name of a file that exists."""
    chosen = QFileDialog.getSaveFileName(parent, title, name, kinds)[0]
    return Path(chosen) if chosen else None


def ask_folder(parent: QWidget, title: str) -> Path | None:
    chosen = QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


def file_stem(name: str) -> str:
    """A layer's name as the start of a file's."""
    return "".join(c if c.isalnum() or c in " -_.()" else "_" for c in name).strip(" .") or "layer"
