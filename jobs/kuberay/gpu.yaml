# A whole run on nodes with one GPU each, for KubeRay 1.6 or later. Set the image and the bucket, then:
#   kubectl create secret generic transgnn-storage --from-env-file=s3.env
#   kubectl apply -f jobs/kuberay/gpu.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: transgnn-gpu
spec:
  entrypoint: >-
    python /opt/transgnn/jobs/run.py s3://BUCKET/config.yaml
    train.device=cuda train.workers=2 cluster.cache.path=/tmp cluster.cache.size=100GiB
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
              image: transgnn:gpu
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
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 4
        rayStartParams:
          object-store-memory: "536870912" # arrays travel through storage instead
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: transgnn:gpu
                envFrom:
                  - secretRef: {name: transgnn-storage}
                resources:
                  requests: {cpu: "8", memory: 64Gi, ephemeral-storage: 200Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "8", memory: 64Gi, ephemeral-storage: 200Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: scratch, mountPath: /tmp}
                  - {name: shared-memory, mountPath: /dev/shm}
            volumes:
              - name: scratch # the cache, ingest's temporary files and Ray's logs
                emptyDir: {sizeLimit: 200Gi}
              - name: shared-memory # Ray's object store and NCCL
                emptyDir: {medium: Memory, sizeLimit: 8Gi}
