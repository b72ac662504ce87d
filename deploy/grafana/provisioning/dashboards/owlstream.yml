apiVersion: 1
providers:
  - name: owlstream
    type: file
    options:
      path: /var/lib/grafana/dashboards/owlstream # where owlstream.json is put
