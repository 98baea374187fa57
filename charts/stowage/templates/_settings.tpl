{{/* Takes a value, and writes it as the controller reads it. */}}
{{- define "stowage.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "slice" . }}{{ join "," . }}
{{- else if not (kindIs "invalid" .) }}{{ toJson . }}
{{- end }}
{{- end }}

{{/* The variables that values give, as JSON. A key under settings needs no mention here. */}}
{{- define "stowage.variables" -}}
{{- $values := pick .Values "logLevel" "logOutputPaths" "logErrorOutputPaths" "deschedulingInterval" }}
{{- $_ := set $values "metricsPort" .Values.controller.metrics.port }}
{{- $_ := set $values "healthProbePort" .Values.controller.healthProbe.port }}
{{- $variables := dict "LEADER_ELECTION_NAMESPACE" .Release.Namespace }}
{{- range $source := list .Values.settings $values }}
{{- range $key, $value := $source }}
{{- /* clusterCABundle is CLUSTER_CA_BUNDLE, and reservedENIs is RESERVED_ENIS. */}}
{{- $name := regexReplaceAll "([A-Z])([A-Z][a-z]{2})" (regexReplaceAll "([a-z0-9])([A-Z])" $key "${1}_${2}") "${1}_${2}" | upper }}
{{- if and (hasSuffix "FEATURE_GATES" $name) (kindIs "map" $value) }}
{{- $gates := list }}
{{- range $gate, $on := $value }}
{{- if include "stowage.text" $on }}
{{- $gates = append $gates (printf "%s=%v" (title $gate) $on) }}
{{- end }}
{{- end }}
{{- $value = $gates }}
{{- end }}
{{- with include "stowage.text" $value }}
{{- $_ := set $variables $name . }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* Takes a list of the root context and a variable's name, and writes its value, which controller.env may give. */}}
{{- define "stowage.setting" -}}
{{- $name := index . 1 }}
{{- $value := get (include "stowage.variables" (index . 0) | fromJson) $name }}
{{- range (index . 0).Values.controller.env }}
{{- if and (eq .name $name) .value }}
{{- $value = .value }}
{{- end }}
{{- end }}
{{- $value }}
{{- end }}

{{/* Takes the same list, and writes nothing unless the controller reads the variable as true. */}}
{{- define "stowage.on" -}}
{{- if has (include "stowage.setting" . | lower) (list "true" "t" "1") }}true{{ end }}
{{- end }}

{{/* Takes a list of the root context and a feature gate, and writes nothing unless that is on. */}}
{{- define "stowage.gate" -}}
{{- $gates := include "stowage.setting" (list (index . 0) "FEATURE_GATES") }}
{{- if regexMatch (printf "(^|,)\\s*%s\\s*=\\s*(?i:true|t|1)\\s*(,|$)" (index . 1)) $gates }}true{{ end }}
{{- end }}

{{- define "stowage.shadow" -}}
{{- include "stowage.on" (list . "SHADOW_MODE") }}
{{- end }}

{{/* The container's env. Server-side apply refuses a name that stands twice. */}}
{{- define "stowage.env" -}}
{{- $entries := dict }}
{{- if (default (dict) (default (dict) .Values.controller.resources).limits).memory }}
{{- $_ := set $entries "MEMORY_LIMIT" (dict "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory"))) }}
{{- end }}
{{- if .Values.deschedulerPolicy }}
{{- $_ := set $entries "DESCHEDULER_POLICY" (dict "value" (include "stowage.policyName" .)) }}
{{- range .Values.deschedulerPolicy.metricsProviders }}
{{- if and (eq (toString .source) "Prometheus") (dig "prometheus" "url" "" .) }}
{{- $_ := set $entries "PROMETHEUS_URL" (dict "value" .prometheus.url) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $value := include "stowage.variables" . | fromJson }}
{{- $_ := set $entries $name (dict "value" $value) }}
{{- end }}
{{- $named := hasKey $entries "CLUSTER_NAME" }}
{{- range .Values.controller.env }}
{{- $_ := unset $entries .name }}
{{- $named = or $named (eq .name "CLUSTER_NAME") }}
{{- end }}
{{- if not (or $named .Values.controller.envFrom) }}
{{- $_ := required "set settings.clusterName to the name of the EKS cluster" "" }}
{{- end }}
{{- $env := list }}
{{- range $name, $entry := $entries }}
{{- $env = append $env (set $entry "name" $name) }}
{{- end }}
{{- concat $env (default (list) .Values.controller.env) | toYaml }}
{{- end }}

{{- define "stowage.limitsPodPatches" -}}
{{- if and (include "stowage.patchesPods" .) .Values.admissionPolicy.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/* Takes a list of values, the tree of known keys and a path, and writes a line for each other key that is set. */}}
{{- define "stowage.unknownValues" -}}
{{- $known := index . 1 }}
{{- $path := index . 2 }}
{{- range $key, $value := index . 0 }}
{{- if not (hasKey $known $key) }}
{{- if $value }}{{ printf "\n  %s%s" $path $key }}{{ end }}
{{- else if and (get $known $key) (kindIs "map" $value) }}
{{- include "stowage.unknownValues" (list $value (get $known $key) (printf "%s%s." $path $key)) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Writes "true" if the controller needs the right to patch pods. */}}
{{- define "stowage.patchesPods" -}}
{{- $off := and (include "stowage.on" (list . "DISABLE_RESERVATIONS")) (include "stowage.on" (list . "DISABLE_SURGE")) }}
{{- if not (or (include "stowage.shadow" .) $off) }}true{{ end }}
{{- end }}
