"""Turn a relational database into tables of nodes and edges."""
