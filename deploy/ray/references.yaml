# So that the job follows when kustomize renames the map of settings.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - kind: RayJob
        path: spec/rayClusterSpec/headGroupSpec/template/spec/containers/envFrom/configMapRef/name
