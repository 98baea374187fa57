# Annotations for each CRD. They cannot lift those that forbid Helm, Argo CD and Flux to delete it.
additionalAnnotations: {}
