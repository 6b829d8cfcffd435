//! usage: bare-wasmtime MODULE RECORDING
//!
//! Prints the seconds that a fresh instance and one call take, where each `ensure` gets its recorded answer at once.

use std::{sync::Arc, time::Instant};

use serde_json::Value;
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Result, Store, StoreContextMut,
    component::{Component, Linker, ResourceTable},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::bindings::{ReconcilerPre, exports::trimtab::reconciler::guest::Verdict, trimtab::reconciler::types::Error};

const CALLS: u32 = 20_000;

mod bindings {
    wasmtime::component::bindgen!({ path: "../../../../wit", world: "reconciler" });
}

struct State {
    wasi: WasiCtx,
    table: ResourceTable,
    answers: Arc<[String]>,
    asked: usize,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

fn main() -> Result<()> {
    let [module, recording] = [1, 2].map(|at| std::env::args().nth(at).unwrap_or_default());
    let recording: Value = serde_json::from_slice(&std::fs::read(recording)?)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let answers: Arc<[String]> =
        recording["calls"].as_array().into_iter().flatten().map(|it| text(&it["answer"]["one"])).collect();
    let (object, context) =
        (text(&recording["invocation"]["object"]), r#"{"controller":"website","config":{}}"#.to_owned());

    let mut pool = PoolingAllocationConfig::new();
    pool.linear_memory_keep_resident(1 << 20).table_keep_resident(1 << 20).pagemap_scan(Enabled::Auto);
    let engine = Engine::new(Config::new().epoch_interruption(true).allocation_strategy(pool))?;
    let (component, mut linker) = (Component::from_file(&engine, module)?, Linker::new(&engine));
    linker.allow_shadowing(true).define_unknown_imports_as_traps(&component)?;
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    let ensure = |mut store: StoreContextMut<'_, State>, _: (String, String)| {
        let state = store.data_mut();
        state.asked += 1;
        Ok((Ok::<_, Error>(state.answers[state.asked - 1].clone()),))
    };
    linker.instance("trimtab:reconciler/cluster@0.1.0")?.func_wrap("ensure", ensure)?;
    let (pre, began) = (ReconcilerPre::new(linker.instantiate_pre(&component)?)?, Instant::now());
    for _ in 0..CALLS {
        let state =
            State { wasi: WasiCtx::builder().build(), table: ResourceTable::new(), answers: answers.clone(), asked: 0 };
        let mut store = Store::new(&engine, state);
        store.set_epoch_deadline(1);
        let outcome =
            pre.instantiate(&mut store)?.trimtab_reconciler_guest().call_reconcile(&mut store, &object, &context)?;
        assert!(matches!(outcome.verdict, Verdict::Converged) && store.data().asked == answers.len());
    }
    println!("{}", (began.elapsed() / CALLS).as_secs_f64());
    Ok(())
}
