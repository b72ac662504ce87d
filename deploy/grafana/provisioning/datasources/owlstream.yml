apiVersion: 1
datasources:
  - name: owlstream
    uid: owlstream
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData: { timeInterval: 15s } # the scrape interval
