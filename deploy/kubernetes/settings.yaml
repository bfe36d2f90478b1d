# deploy/settings/ has examples with a notice feed. Secrets belong in the Secret named kilowatch.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kilowatch
data:
  kilowatch.toml: |
    [alerts.kafka]
    "bootstrap.servers" = "ztf-broker.example.org:9092"

    [output.kafka]
    "bootstrap.servers" = "kafka.example.org:9092"
