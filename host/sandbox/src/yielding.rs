//! Makes a guest yield its thread regularly, which is when its time limits are checked.
//!
//! It assumes that the executor advances the engine's epoch while any run is under way.

use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::yield_now;
use wasmtime::{CallHook, CallHookHandler, Store, StoreContextMut, UpdateDeadline};

use crate::executor::TICK;

pub(crate) fn configure<T: Send>(store: &mut Store<T>) {
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(yield_now()))));
    store.call_hook_async(BetweenCalls(Mutex::new(Instant::now())));
}

/// wasmtime checks the epoch only on entering a function or a loop. On its way out of a deep recursion
/// a guest meets neither, and could call WASI for hours.
struct BetweenCalls(Mutex<Instant>);

#[async_trait]
impl<T: Send> CallHookHandler<T> for BetweenCalls {
    async fn handle_call_event(&self, _: StoreContextMut<'_, T>, event: CallHook) -> wasmtime::Result<()> {
        if matches!(event, CallHook::CallingHost) && self.0.lock().elapsed() > 4 * TICK {
            yield_now().await;
            *self.0.lock() = Instant::now();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Waker},
    };

    use wasmtime::{Func, Instance, Module};

    use super::*;

    #[tokio::test]
    async fn a_guest_that_only_calls_the_host_gives_up_its_thread() {
        let engine = crate::engine::for_compiling().unwrap();
        let code = r#"(module (import "" "" (func $host)) (func (export "run") call $host call $host call $host))"#;
        let module = Module::new(&engine, wat::parse_str(code).unwrap()).unwrap();
        let mut store = Store::new(&engine, ());
        configure(&mut store);
        let slow = Func::wrap(&mut store, || std::thread::sleep(5 * TICK));
        let instance = Instance::new_async(&mut store, &module, &[slow.into()]).await.unwrap();
        let run = instance.get_typed_func::<(), ()>(&mut store, "run").unwrap();
        let mut running = pin!(run.call_async(&mut store, ()));
        assert!(running.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        running.await.unwrap();
    }
}
