# KServe mounts the volume `models` at /mnt/models. It holds ranker/1, ranker/2 and so on.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: ranker}
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 16
    containers:
      - name: kserve-container
        image: pengdnn
        args: [/mnt/models/ranker, --http-port=8080]
        env:
          - {name: STORAGE_URI, value: "pvc://models/"}
          - {name: PROTOCOL, value: v2}
        ports:
          - {containerPort: 8080, protocol: TCP}
        resources:
          limits: {cpu: "4", memory: 8Gi}
