apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rollcall
  labels:
    app.kubernetes.io/name: rollcall
spec:
  serviceName: rollcall
  replicas: 1 # A second would hold other data, not a copy.
  selector:
    matchLabels:
      app.kubernetes.io/name: rollcall
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rollcall
    spec:
      automountServiceAccountToken: false
      # These would be variables called ROLLCALL_*, as the flags' are.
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
        - name: rollcall
          image: rollcall
          args: [serve, --config=/etc/rollcall/rollcall.yml, --data=/data, "--listen=:9201", --opentsdb-listen=, --log-format=json]
          ports:
            - {name: http, containerPort: 9201}
          resources:
            # The memory budget follows the limit.
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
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
            - {name: data, mountPath: /data}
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
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
