# Build the image, push it, and name it below. Then, in this folder:
#
#   ../make-secrets cluster && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rollcall-cluster

images:
  - name: rollcall
    # A name that cannot resolve, so that nobody else's image is pulled by mistake.
    newName: registry.invalid/rollcall
    newTag: v0.1.0

resources:
  - kubernetes/namespace.yaml
  - kubernetes/rollcall.yaml
  - kubernetes/nats.yaml
  - kubernetes/s3.yaml

# Their names carry a hash, so applying a change restarts the pods that use them, one at a time.
configMapGenerator:
  - {name: rollcall, files: [rollcall.yml]}
  - {name: nats, files: [nats.conf]}
  - {name: s3, files: [s3.sh]}
secretGenerator:
  - {name: rollcall, files: [secrets/read.token, secrets/write.token, secrets/admin.token]}
  - {name: nats, files: [secrets/nats.token]}
  - {name: s3, files: [secrets/s3.key]}
