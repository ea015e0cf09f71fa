# A whole run on CPU nodes, for KubeRay 1.6 or later. Set the image and the bucket, then:
#   kubectl create secret generic transgnn-storage --from-env-file=s3.env
#   kubectl apply -f jobs/kuberay/cpu.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: transgnn-cpu
spec:
  entrypoint: >-
    python /opt/transgnn/jobs/run.py s3://BUCKET/config.yaml
    train.device=cpu train.workers=2 cluster.cache.path=/tmp cluster.cache.size=50GiB
  backoffLimit: 2 # after a lost head, a new cluster goes on from the last checkpoint
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # keeps tasks and training off the head
        object-store-memory: "536870912"
      template:
        spec:
          containers:
            - name: ray-head
              image: transgnn:cpu
              envFrom:
                - secretRef: {name: transgnn-storage}
              resources:
                requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "2", memory: 8Gi, ephemeral-storage: 20Gi}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: scratch
              emptyDir: {sizeLimit: 20Gi}
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 1Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 8
        rayStartParams:
          object-store-memory: "536870912" # arrays travel through storage instead
        template:
          spec:
            containers:
              - name: ray-worker
                image: transgnn:cpu
                envFrom:
                  - secretRef: {name: transgnn-storage}
                resources:
                  requests: {cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi}
                  limits: {cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi}
                volumeMounts:
                  - {name: scratch, mountPath: /tmp}
                  - {name: shared-memory, mountPath: /dev/shm}
            volumes:
              - name: scratch # the cache, ingest's temporary files and Ray's logs
                emptyDir: {sizeLimit: 100Gi}
              - name: shared-memory # Ray's object store
                emptyDir: {medium: Memory, sizeLimit: 2Gi}
