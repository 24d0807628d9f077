{{- define "ballast.name" -}}
{{- ternary .Release.Name (printf "%s-ballast" .Release.Name) (contains "ballast" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "ballast.selector" -}}
app.kubernetes.io/name: ballast
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ballast.labels" -}}
{{ include "ballast.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "ballast.metadata" -}}
name: {{ include "ballast.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "ballast.labels" . | nindent 2 }}
{{- end }}

{{/* The config, parsed, as JSON. */}}
{{- define "ballast.config" -}}
{{- if not (kindIs "string" .Values.config) }}
{{- fail "config is the text of ballast.yaml: write `config: |`, or use --set-file config=ballast.yaml" }}
{{- end }}
{{- $config := fromYaml .Values.config }}
{{- with $config.Error }}{{ fail (printf "config is not YAML: %s" .) }}{{ end }}
{{- toJson $config }}
{{- end }}

{{/* The kubelet probes the pod's own address, so loopback will not do. */}}
{{- define "ballast.metricsPort" -}}
{{- $bind := (include "ballast.config" . | fromJson).metrics }}
{{- if kindIs "map" $bind }}{{ $bind = $bind.bind }}{{ end }}
{{- if not (regexMatch "^(|0\\.0\\.0\\.0|\\[::\\]):[0-9]+$" (toString $bind)) }}
{{- fail "the pod's probes need a metrics listener on all addresses: put `metrics: { bind: \":9180\" }` in config" }}
{{- end }}
{{- regexFind "[0-9]+$" $bind }}
{{- end }}

{{/* The namespaces whose Services the pools follow, apart by spaces. */}}
{{- define "ballast.followedNamespaces" -}}
{{- $namespaces := list }}
{{- range (include "ballast.config" . | fromJson).pools }}
{{- if and .discovery (eq (toString .discovery.kind) "kubernetes") }}
{{- $namespaces = append $namespaces (.discovery.namespace | default $.Release.Namespace) }}
{{- end }}
{{- end }}
{{- $namespaces | uniq | join " " }}
{{- end }}
