apiVersion: v1
kind: ServiceAccount
metadata: {{- include "ballast.metadata" . | nindent 2 }}
{{- if .Values.rbac.create }}
{{- /* Releases of one name in two namespaces may follow the same third. */}}
{{- $role := printf "%s.%s" (include "ballast.name" .) .Release.Namespace }}
{{- range include "ballast.followedNamespaces" . | splitList " " | compact }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ . | quote }}
  labels: {{- include "ballast.labels" $ | nindent 4 }}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ . | quote }}
  labels: {{- include "ballast.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ballast.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
