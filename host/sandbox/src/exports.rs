//! Calls the exports that are outside the world `reconciler`, which has generated bindings. A component need not have them.

use wasmtime::{
    Store,
    component::{ComponentNamedList, Instance, Lift, Lower},
};

use crate::imports::State;

pub(crate) async fn call<P, R>(
    instance: Instance,
    store: &mut Store<State>,
    [interface, name]: [&str; 2],
    parameters: P,
) -> wasmtime::Result<R>
where
    P: ComponentNamedList + Lower,
    R: ComponentNamedList + Lift + 'static,
{
    let found = instance.get_export_index(&mut *store, None, interface);
    let function = found.and_then(|it| instance.get_export_index(&mut *store, Some(&it), name));
    let function = function.ok_or_else(|| wasmtime::format_err!("it does not export {name} of {interface}"))?;
    instance.get_typed_func::<P, R>(&mut *store, function)?.call_async(store, parameters).await
}
