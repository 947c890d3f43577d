"""The passes that map loops to a GPU's launches, teams and threads."""
