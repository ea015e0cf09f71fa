output: ../updated
prepared: null
trained: null
seed: 0
data:
  path: null
  format: auto
  dataset: null
  options: {}
  split: null
  allow_pickle: false
  directed: false
  reverse: false
  nodes:
    path:
    - ../nodes.csv
    format: auto
    header: auto
    type: null
    type_column: null
    dates: auto
    decimal: auto
    id: null
    label: label
    split: null
    time: null
    features:
    - x
    - bio
    kinds: {}
    feature_files: []
    text_model: null
    text_width: 2048
    scaling: standard
    precision: float32
    duplicates: error
  edges:
    path:
    - ../edges.csv
    format: auto
    header: auto
    type: null
    type_column: null
    dates: auto
    decimal: auto
    val: []
    test: []
    source: null
    target: null
    source_type: null
    target_type: null
    source_type_column: null
    target_type_column: null
    weight: null
    split: null
    time: null
    unknown: error
    features: null
    kinds: {}
    label: null
    label_delay: null
  labels:
    path: []
    format: auto
    header: auto
    type: null
    type_column: null
    dates: auto
    decimal: auto
    id: null
    time: null
    label: null
    split: null
    label_delay: null
    table: null
    aggregate: null
    horizon: null
    active: null
    where: {}
  database: null
  tables: {}
  snapshot: auto
  until: null
task:
  kind: classification
  class_weights: none
  positive: null
  baselines: true
  blend: true
  calibrate: true
  threshold: null
  log_scale: false
  val_share: 0.05
  test_share: auto
  loss: softmax
  negatives: 1024
  hard_negatives: 0.0
  score: cosine
  repeats: false
  temperature: auto
  item_length: auto
  custom: null
  k: 20
features:
  text: words
  structural: false
  labels: true
samples:
  k: 2
  near: 1
  alpha: 2.0
  similarity: cosine
  smoothing: mean
  index: auto
  partition: cells
  recall: 0.9
  update: none
  walk_length: 8
encodings:
  kinds:
  - hops
  - degree
  - pagerank
  max_hops: 4
  eigenvectors: 8
  pivots: 64
model:
  kind: transgnn
  hidden: 4
  heads: 1
  gnn: gat
  layer: null
  order: last
  start: gentle
  share: 0.0
  sample_states: fresh
  attention: masked
  last_heads: concat
  similarity_bias: false
  input_layer: false
  encoders: linear
  id_embeddings: false
  bypass: true
  residual: true
  dropout: 0.3
  input_dropout: 0.0
  attention_dropout: 0.0
loader:
  fanout:
  - 2
  - 2
  draw: -1
  batch_size: 4
  past: uniform
  backend: auto
train:
  epochs: 2
  patience: 50
  monitor: usual
  lr: 0.01
  id_lr: 0.03
  weight_decay: 0.0
  average: 30
  consistency: 0.0
  detach_last: false
  init_from: null
  inductive: false
  refresh_share: 0.5
  workers: 1
  device: auto
  checkpoint_seconds: 300.0
memory:
  gpu: auto
  host: auto
  shard: auto
cluster:
  address: auto
  autoscaling: auto
  wait_seconds: 600.0
  restarts: 5
  ingest:
    cpus: auto
    memory: 0
    resources: {}
  preprocess:
    cpus: auto
    memory: 0
    resources: {}
    gpus: auto
  train:
    cpus: auto
    memory: 0
    resources: {}
  export:
    cpus: auto
    memory: 0
    resources: {}
    gpus: auto
  cache:
    path: null
    size: 53687091200
export:
  samples: false
  index: true
  states: false
  formats: []
  all_edges: false
tune:
  space: {}
  trials: 16
  grace_epochs: 10
