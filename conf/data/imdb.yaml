# Films' genres, from Neo4j's graphdatascience package.
# Copy this file into the folder of those files.
output: run
data:
  nodes:
    - {type: movie, path: imdb_movies_*, label: genre}
    - {type: actor, path: imdb_actors.parquet.gzip}
    - {type: director, path: imdb_directors.parquet.gzip}
  edges: {path: "imdb_*_in.parquet.gzip"}
