# Serve a run, for KubeRay 1.6 or later. Set the image and the bucket, then:
#   kubectl create secret generic transgnn-storage --from-env-file=s3.env
#   kubectl create secret generic transgnn-token --from-literal=TRANSGNN_TOKEN=$(openssl rand -hex 32)
#   kubectl apply -f jobs/kuberay/serve.yaml
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: transgnn
spec:
  serveConfigV2: |
    applications:
      - name: transgnn
        import_path: transgnn.cluster.serving:application
        route_prefix: /
        args: {run: s3://BUCKET/run, min_replicas: 2, max_replicas: 8, cpus: 2}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # keeps replicas off the head
        object-store-memory: "536870912"
      template:
        spec:
          containers:
            - name: ray-head
              image: transgnn:cpu
              ports:
                - {name: serve, containerPort: 8000}
              envFrom: &secrets
                - secretRef: {name: transgnn-storage}
                - secretRef: {name: transgnn-token}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: replicas
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams:
          object-store-memory: "536870912"
        template:
          spec:
            containers:
              - name: ray-worker
                image: transgnn:cpu
                envFrom: *secrets
                resources: # the disk holds the cache, from which replicas map the run
                  requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}
                  limits: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}
