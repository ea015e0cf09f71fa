"""For edges: popularity, ItemKNN, EASE and Adamic-Adar, and their blend with the model."""
