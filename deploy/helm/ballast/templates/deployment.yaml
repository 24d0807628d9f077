apiVersion: apps/v1
kind: Deployment
metadata: {{- include "ballast.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "ballast.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ballast.labels" . | nindent 8 }}
      annotations:
        {{- /* The config reloads in place. Only a change of the keys that cannot do so replaces the pods. */}}
        {{- $fixed := pick (include "ballast.config" . | fromJson) "processes" "workers" "transport" "state_dir" "admin" }}
        checksum/fixed-keys: {{ toJson $fixed | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "ballast.name" . }}
      automountServiceAccountToken: {{ ne (include "ballast.followedNamespaces" .) "" }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "ballast.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ballast
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --watch]
          env:
            - { name: BALLAST_CONFIG, value: /etc/ballast/config/ballast.yaml }
            # An emptyDir belongs to root, so the admin socket needs a private folder within it.
            - { name: TMPDIR, value: /var/lib/ballast }
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - { name: metrics, containerPort: {{ include "ballast.metricsPort" . }} }
            {{- range .Values.ports }}
            - { name: {{ .name | quote }}, containerPort: {{ .targetPort }} }
            {{- end }}
          startupProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # No subPath: the kubelet would not update such a mount.
          volumeMounts:
            - { name: state, mountPath: /var/lib/ballast }
            - { name: config, mountPath: /etc/ballast/config, readOnly: true }
            {{- range $index, $name := .Values.secrets }}
            - { name: secret-{{ $index }}, mountPath: /etc/ballast/secrets/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: state, emptyDir: {} }
        - { name: config, configMap: { name: {{ include "ballast.name" . }} } }
        {{- range $index, $name := .Values.secrets }}
        - { name: secret-{{ $index }}, secret: { secretName: {{ $name | quote }}, defaultMode: 288 } } # 0440
        {{- end }}
