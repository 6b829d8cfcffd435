-- Argo CD's health check for Reconciler and ClusterReconciler. It is given the resource as `obj`.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local ready = conditions.Ready
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "waiting for the Trimtab host"}
elseif ready.reason == "Suspended" then
  return {status = "Suspended", message = ready.message}
elseif ready.status == "True" then
  return {status = "Healthy", message = ready.message}
end
return {status = conditions.Stalled and "Degraded" or "Progressing", message = ready.message}
