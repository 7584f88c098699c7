{{- /* Refuses an upgrade that would go wrong. Helm renders a deeper file first. */ -}}
{{- if not .Values.controller }}
{{- fail "--reuse-values leaves out this chart's new values: use --reset-then-reuse-values" }}
{{- end }}

{{- /* Takes (list WANTED INSTALLED PATH), two schemas, and names the fields that the second lacks. */}}
{{- define "plimsoll.missingFields" }}
{{- $installed := index . 1 }}
{{- $path := last . }}
{{- range $name, $schema := (first .).properties }}
{{- with dig "properties" $name nil $installed }}
{{- include "plimsoll.missingFields" (list $schema . (printf "%s.%s" $path $name)) }}
{{- else }} {{ $path }}.{{ $name }}
{{- end }}
{{- end }}
{{- with (first .).items }}
{{- include "plimsoll.missingFields" (list . (get $installed "items" | default dict) $path) }}
{{- end }}
{{- end }}

{{- /* Helm never upgrades a CRD, and the API server drops what an old one does not name. */}}
{{- $installed := lookup "apps/v1" "DaemonSet" .Release.Namespace "plimsoll-agent" }}
{{- $advice := "First run `helm show crds CHART | kubectl apply -f -`" }}
{{- range $file, $_ := .Files.Glob "crds/*.yaml" }}
{{- $wanted := $.Files.Get $file | fromYaml }}
{{- with lookup $wanted.apiVersion $wanted.kind "" $wanted.metadata.name }}
{{- $schemas := list (first $wanted.spec.versions).schema.openAPIV3Schema (first .spec.versions).schema.openAPIV3Schema }}
{{- with include "plimsoll.missingFields" (append $schemas "") | trim }}
{{- fail (printf "The CRD %s is out of date: it lacks %s. %s" $wanted.metadata.name (splitList " " . | first) $advice) }}
{{- end }}
{{- else }}
{{- if $installed }}
{{- fail (printf "The CRD %s is missing. %s" $wanted.metadata.name $advice) }}
{{- end }}
{{- end }}
{{- end }}
