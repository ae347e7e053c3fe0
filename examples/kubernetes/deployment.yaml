# The volume `models` holds ranker/1, ranker/2 and so on. Every replica follows the highest.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker}
spec:
  replicas: 4
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: ranker
          image: pengdnn
          args: [/models/ranker]
          resources:
            limits: {cpu: "4", memory: 8Gi}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: 8000}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
---
apiVersion: v1
kind: Service
metadata: {name: ranker}
spec:
  selector: {app: ranker}
  ports:
    - {name: http, port: 8000}
    - {name: grpc, port: 8001}
    - {name: metrics, port: 8002}
