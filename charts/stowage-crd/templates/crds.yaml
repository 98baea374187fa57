{{- /* Deleting a CRD deletes its NodeClaims, and so every node. No value can replace the annotations that forbid it. */}}
{{- $given := default (dict) .Values.additionalAnnotations }}
{{- $syncKey := "argocd.argoproj.io/sync-options" }}
{{- $syncOptions := list }}
{{- range get $given $syncKey | toString | nospace | splitList "," | compact }}
{{- if not (regexMatch "^(Prune|Delete)=" .) }}
{{- $syncOptions = append $syncOptions . }}
{{- end }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $annotations := merge $crd.metadata.annotations $given }}
{{- $_ := set $annotations $syncKey (prepend $syncOptions (get $annotations $syncKey) | join ",") }}
---
{{ toYaml $crd }}
{{- end }}
