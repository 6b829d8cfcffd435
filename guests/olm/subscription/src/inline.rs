//! Stores bundles whose manifests are in the catalog itself, and not in an image.
//!
//! Such a bundle goes into ConfigMaps as the unpacker would have stored its image, so it is installed like any
//! other and need not fit in its InstallPlan. It is stored only if it still has the digest that was resolved.

use olm_api::{MANAGED, catalog, soft_owner};
use olm_bundle::config_map::{self, IMAGE_DIGEST, SOURCE_IMAGE};
use trimtab_sdk::prelude::*;

use crate::{candidate::inline_files, catalogs::Catalogs, fault::Fault, resolution::Pick};

pub fn store(cx: &Context, catalogs: &Catalogs<'_>, pick: &Pick) -> Result<(), Fault> {
    let (config_maps, name) =
        (cx.api(Kind::CONFIG_MAP).namespace(&pick.source.namespace), config_map::name_for(&pick.image));
    if config_maps.clone().live().get(&name)?.is_some_and(|stored: Value| config_map::is_filled(&stored)) {
        return Ok(());
    }
    let files = inline_files(&catalogs.bundle(pick)?);
    if config_map::pseudo_image(&files) != pick.image {
        return Err(Fault::Unanswered(format!(
            "catalog {} has changed {} while it was being read",
            pick.source, pick.name
        )));
    }
    let packed =
        config_map::pack(&files).map_err(|why| Fault::Impossible(format!("cannot install {}: {why}", pick.name)))?;
    let catalog = cx.api(catalog::KIND).namespace(&pick.source.namespace).get(&pick.source.name)?;
    let catalog: Value = catalog.ok_or_else(|| Fault::Unanswered(format!("catalog {} is gone", pick.source)))?;
    let write = |name: &str, annotations: &Value, data: &Value| {
        let metadata = json!({"name": name, "labels": {MANAGED: "true"}, "annotations": annotations, "ownerReferences": [soft_owner(&catalog)]});
        config_maps.clone().force().apply(json!({"metadata": metadata, "binaryData": data}))
    };
    // The main ConfigMap is written last, so a reader that finds it also finds its parts.
    for (data, number) in packed.parts.iter().zip(1..) {
        write(&config_map::part_name(&name, number), &json!({}), data)?;
    }
    let mut annotations = packed.annotations;
    annotations.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    (annotations[SOURCE_IMAGE], annotations[IMAGE_DIGEST]) = (json!(pick.image), json!(config_map::digest(&files)));
    write(&name, &annotations, &packed.data)?;
    Ok(())
}
