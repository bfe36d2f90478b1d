apiVersion: 1
providers:
  - name: Kilowatch
    folder: Kilowatch
    type: file
    options:
      path: /etc/grafana/dashboards
