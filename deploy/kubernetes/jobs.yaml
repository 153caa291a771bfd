# Where jobs run, and all that the server may do there. Keep nothing else in this namespace: whoever
# may create Jobs in one can mount any of its Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: trainyard-jobs
  labels:
    # With executor.kubernetes.restricted, this can be "restricted". A hostPath or an nfs volume
    # needs a PersistentVolume in front of it at that level, and a hostPath does at this one.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: Namespace
metadata:
  name: trainyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: trainyard, namespace: trainyard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: trainyard, namespace: trainyard-jobs}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, watch, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  # For `trainyard doctor` alone.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [trainyard-pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: trainyard, namespace: trainyard-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trainyard}
subjects:
  - {kind: ServiceAccount, name: trainyard, namespace: trainyard}
---
# To learn the cluster's size. With executor.nodes in config.yaml, these two can be left out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: trainyard-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: trainyard-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trainyard-nodes}
subjects:
  - {kind: ServiceAccount, name: trainyard, namespace: trainyard}
---
# Nothing may connect to a pod here, so a model server is reached through the router alone...
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: trainyard-pods, namespace: trainyard-jobs}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
# ...but jobs' pods may connect to each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: trainyard-peers, namespace: trainyard-jobs}
spec:
  podSelector: {matchLabels: {trainyard/role: job}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {trainyard/role: job}}
