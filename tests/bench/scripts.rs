//! How soon an edit of a script takes effect.

use crate::{arena::*, report::Report, support::*};

/// With the default rollout, so a shadow run comes first.
pub fn edit_to_write(report: &mut Report) -> bool {
    let cluster = arena();
    let met = [("python", "app.py"), ("javascript", "app.js")].map(|(language, key)| {
        let (mut world, name) = (namespace_in(&cluster), format!("{language}_script"));
        let (project, _) = Project::new(language, &format!("edited-{language}"));
        world.start_host();
        exits(0, world.install(project.folder.to_str().unwrap()).args(["--yes", "--name=main"]));
        world.patch("Reconciler", "main", json!({"spec": {"module": {"digest": null}}}));
        succeeded(world.kubectl(&["apply", "-f", project.folder.join("example.yaml").to_str().unwrap()]));
        within(LONGEST, || world.field("ConfigMap", "hello", "/data/message"), "Hello, world!");
        let script = text(&world.field("ConfigMap", "main", &format!("/data/{key}")));
        let mut messages = world.watch("ConfigMap", "hello").map(|it| text(&it["data"]["message"]));
        for edit in 0..10 {
            world.await_ready();
            let edited = json!({"data": {key: script.replace("Hello,", &format!("{edit},"))}});
            let time = seconds(|| {
                world.patch("ConfigMap", "main", edited);
                assert!(messages.any(|it| it == format!("{edit}, world!")), "the watch ended");
            });
            report.add(format!("{name}.edit_to_write_seconds"), time);
        }
        report.median(&format!("{name}.edit_to_write_seconds"))
    });
    report.ratio("script_edit_seconds", met[0].max(met[1]))
}
