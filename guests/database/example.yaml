apiVersion: example.trimtab.dev/v2
kind: Database
metadata: {name: orders}
spec: {storage: 2Gi}
