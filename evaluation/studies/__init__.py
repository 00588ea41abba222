"""The studies' methods, figures and presets, in a folder for each."""
