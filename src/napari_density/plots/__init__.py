"""Figures of results and analyses, drawn without Qt."""
