"""Looking into a model: its energy account, its linear behaviour, and pictures."""
