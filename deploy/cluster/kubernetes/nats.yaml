apiVersion: v1
kind: Service
metadata:
  name: nats
  labels:
    app.kubernetes.io/name: nats
spec:
  clusterIP: None
  # A server is not ready until it has found the others.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: nats
  ports:
    - {name: client, port: 4222, targetPort: client}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
  labels:
    app.kubernetes.io/name: nats
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nats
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
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nats
      containers:
        - name: nats
          image: nats:2.15.3
          args: [--config=/etc/nats/nats.conf, --store_dir=/store, --name=$(POD)]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: TOKEN
              valueFrom: {secretKeyRef: {name: nats, key: nats.token}}
            # NATS parses these, so text needs quotes.
            - {name: NATS_TOKEN, value: '"$(TOKEN)"'}
            - name: NATS_ROUTES
              value: >-
                ["nats://nats:$(TOKEN)@nats-0.nats:6222",
                "nats://nats:$(TOKEN)@nats-1.nats:6222",
                "nats://nats:$(TOKEN)@nats-2.nats:6222"]
          ports:
            - {name: client, containerPort: 4222}
            - {name: routes, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          # It passes once every stream has caught up, which a rolling update must wait for.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /store}
            - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: nats
                  items:
                    - {key: nats.conf, path: nats.conf}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
  labels:
    app.kubernetes.io/name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nats
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
  labels:
    app.kubernetes.io/name: nats
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nats
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: rollcall}}
      ports: [{port: client}, {port: monitor}]
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: nats}}
      ports: [{port: routes}]
