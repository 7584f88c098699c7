# A Service and its Deployment, with limits and no requests.
apiVersion: v1
kind: Service
metadata:
  name: web
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  template:
    spec:
      containers:
        - &app
          name: app
          image: web:1
          resources:
            limits:
              cpu: 0.5
              memory: 1073741824
        - <<: *app
          name: worker
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: 20Gi
