# For trying the cluster only; see s3.sh. To use another store, leave this file out,
# name the store in rollcall.yml, and give its keys to the nodes in rollcall.yaml.
apiVersion: v1
kind: Service
metadata:
  name: s3
  labels:
    app.kubernetes.io/name: s3
spec:
  selector:
    app.kubernetes.io/name: s3
  ports:
    - {name: s3, port: 8333, targetPort: api}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: s3
  labels:
    app.kubernetes.io/name: s3
spec:
  serviceName: s3
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: s3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: s3
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          command: [sh, /etc/s3/s3.sh]
          env:
            - {name: AWS_ACCESS_KEY_ID, value: rollcall}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: s3, key: s3.key}}
          ports:
            - {name: api, containerPort: 8333}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          readinessProbe:
            httpGet: {path: /status, port: api}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: config, mountPath: /etc/s3, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: s3
                  items:
                    - {key: s3.sh, path: s3.sh}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
  labels:
    app.kubernetes.io/name: s3
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: s3
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: rollcall}}
      ports: [{port: api}]
