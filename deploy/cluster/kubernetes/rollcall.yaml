apiVersion: v1
kind: Service
metadata:
  name: rollcall
  labels:
    app.kubernetes.io/name: rollcall
spec:
  selector:
    app.kubernetes.io/name: rollcall
  ports:
    - {name: http, port: 9201, targetPort: http}
---
# A node keeps only a cache, so it needs neither a name nor a volume of its own.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollcall
  labels:
    app.kubernetes.io/name: rollcall
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: rollcall
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rollcall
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rollcall
      containers:
        - name: rollcall
          image: rollcall
          args: [serve, --config=/etc/rollcall/rollcall.yml, --data=/data, "--listen=:9201", "--cluster-listen=:9202", --opentsdb-listen=, --log-format=json]
          env:
            - {name: AWS_ACCESS_KEY_ID, value: rollcall}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: s3, key: s3.key}}
          ports:
            - {name: http, containerPort: 9201}
            - {name: cluster, containerPort: 9202}
          resources:
            # The memory budget follows the limit.
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 12Gi}
            limits: {memory: 4Gi}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /data}
            - {name: config, mountPath: /etc/rollcall, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: rollcall
                  items:
                    - {key: rollcall.yml, path: rollcall.yml}
              - secret:
                  name: rollcall
                  items:
                    - {key: read.token, path: secrets/read.token}
                    - {key: write.token, path: secrets/write.token}
                    - {key: admin.token, path: secrets/admin.token}
              - secret:
                  name: nats
                  items:
                    - {key: nats.token, path: secrets/nats.token}
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollcall
  labels:
    app.kubernetes.io/name: rollcall
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: rollcall
