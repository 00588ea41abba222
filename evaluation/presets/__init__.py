"""The presets for the power-law teacher."""
