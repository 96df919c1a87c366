apiVersion: v1
kind: Secret
metadata:
  name: aislemap-database
stringData: {AISLEMAP_DATABASE_URL: "sqlite:///data/home/state.sqlite"}
---
apiVersion: v1
kind: Secret
metadata:
  name: aislemap-crawler-database
stringData: {AISLEMAP_DATABASE_URL: "sqlite:///data/home/state.sqlite"}
