"""A function scheduled for a GPU, as PTX for its launches and native code for the rest."""
