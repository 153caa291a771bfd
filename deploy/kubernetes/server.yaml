# The server, inside the cluster. Apply jobs.yaml first, and put your own image in both places.
apiVersion: v1
kind: ConfigMap
metadata: {name: trainyard, namespace: trainyard}
data:
  config.yaml: |
    executor:
      kind: kubernetes
      address: trainyard.trainyard.svc:8471
      kubernetes:
        namespace: trainyard-jobs
        image: registry.example.org/trainyard:0.1.0
---
apiVersion: v1
kind: Service
metadata: {name: trainyard, namespace: trainyard}
spec:
  selector: {app.kubernetes.io/name: trainyard}
  ports:
    - {name: outposts, port: 8471}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trainyard, namespace: trainyard}
spec:
  replicas: 1 # a home has one server
  serviceName: trainyard
  selector:
    matchLabels: {app.kubernetes.io/name: trainyard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trainyard}
    spec:
      serviceAccountName: trainyard
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # else each start would open the keys to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.org/trainyard:0.1.0
          command:
            - sh
            - -c
            - |
              mkdir -p -m 700 "$TRAINYARD_HOME" &&
              ln -sf /etc/trainyard/config.yaml "$TRAINYARD_HOME" &&
              exec trainyard up
          env:
            - {name: TRAINYARD_HOME, value: /var/lib/trainyard/home}
          readinessProbe:
            tcpSocket: {port: 8471}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/trainyard}
            - {name: config, mountPath: /etc/trainyard}
      volumes:
        - name: config
          configMap: {name: trainyard}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
