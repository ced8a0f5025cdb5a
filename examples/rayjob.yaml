# A GPU sweep on Kubernetes, for KubeRay 1.6 or later. It has not been launched.
# See docs/clusters.md for the image and the volume claim.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: langcomm-sweep
spec:
  entrypoint: >-
    rllib train file /opt/rllib-langcomm/tuned_examples/sweeps/seeds.yaml
    --config '{"num_gpus_per_learner": 0.25}' --ray-address auto --storage-path /mnt/results
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    # The version in constraints.txt. `authOptions` requires this field.
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      # The head runs only the driver.
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: ray-head
              # Built from examples/Dockerfile. The placeholder fails with InvalidImageName.
              image: &image REPLACE_WITH_IMAGE
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: &volume_mounts
                - {name: results, mountPath: /mnt/results}
          volumes: &volumes
            - name: results
              persistentVolumeClaim: {claimName: langcomm-results}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                # Four trials, each with one CPU and a quarter of the GPU.
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
                volumeMounts: *volume_mounts
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            volumes: *volumes
