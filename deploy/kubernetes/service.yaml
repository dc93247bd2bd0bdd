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
