apiVersion: 1
datasources:
  - { name: owlstream, uid: owlstream, type: prometheus, access: proxy, url: "http://prometheus:9090", jsonData: { timeInterval: 15s } }
