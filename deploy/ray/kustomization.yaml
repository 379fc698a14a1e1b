# One rebuild on KubeRay, for an overlay to list under `components`. See docs/ray.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - job.yaml

configurations:
  - references.yaml
