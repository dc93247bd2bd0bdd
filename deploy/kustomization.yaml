# Build the image, push it, and name it below. Then, in this folder:
#
#   ./make-secrets && kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rollcall

images:
  - name: rollcall
    # A name that cannot resolve, so that nobody else's image is pulled by mistake.
    newName: registry.invalid/rollcall
    newTag: v0.1.0

resources:
  - kubernetes/namespace.yaml
  - kubernetes/service.yaml
  - kubernetes/statefulset.yaml

# Their names carry a hash, so applying a change restarts the server.
configMapGenerator:
  - name: rollcall
    files: [rollcall.yml]
secretGenerator:
  - name: rollcall
    files: [secrets/read.token, secrets/write.token, secrets/admin.token]
