# What to add to your Prometheus. The rules rely on these two job names and on the namespace label.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: freshrank-worker
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: "app.kubernetes.io/name=freshrank,app.kubernetes.io/component=worker"}
    relabel_configs: &pods
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics|http, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}

  - job_name: freshrank-api
    authorization:
      credentials_file: /etc/prometheus/secrets/freshrank/api-key
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: "app.kubernetes.io/name=freshrank,app.kubernetes.io/component=api"}
    relabel_configs: *pods
