//! Which device is taken.

use std::sync::Arc;

use crate::kernel::gpu::discovery::{Facts, Kind, Wanted};
use crate::kernel::gpu::testing::with_gpu;
use crate::kernel::gpu::{Gpu, devices};
use crate::{Backend, ConfigError, Euclidean, Plan};

#[test]
fn devices_are_ranked_and_then_chosen_by_number_or_name() {
    let mut listed = [
        ("llvmpipe (LLVM 15.0.6, 256 bits)", Kind::Software, false),
        ("Old Card 980", Kind::Discrete, true),
        ("Laptop Graphics", Kind::Integrated, false),
        ("New Card 4090", Kind::Discrete, false),
        ("New Card 4090", Kind::Discrete, false),
    ]
    .map(|(name, kind, emulates_products)| Facts { name: name.into(), kind, emulates_products });
    listed.sort_by_key(Facts::rank);
    let accepted = |wanted: Wanted<'_>| (0..5).filter(|&n| wanted.accepts(n, &listed[n])).collect::<Vec<_>>();
    assert_eq!(accepted(Wanted::Any), [0, 1, 2, 3, 4]);
    assert_eq!(accepted(Wanted::Promising), [0, 1, 2]);
    let named: [(_, &[usize]); 7] = [
        ("1", &[1]),
        ("4090", &[0, 1]),
        ("laptop", &[2]),
        (" old CARD ", &[3]),
        ("LLVMpipe", &[4]),
        ("5", &[]),
        ("", &[]),
    ];
    for (name, expected) in named {
        assert_eq!(accepted(Wanted::Named(name)), expected, "{name}");
    }
}

#[test]
fn the_process_shares_one_listed_device_and_auto_takes_only_a_promising_one() {
    with_gpu(|gpu| {
        let listed = devices().unwrap().into_iter().find(|device| device.fault.is_none()).unwrap();
        assert_eq!(listed.name, gpu.context.queue.device().physical_device().properties().device_name);
        assert!(listed.to_string().ends_with("dot products, passed the self-test"), "{listed}");
        assert!(Arc::ptr_eq(&gpu.context, &Gpu::required(None).unwrap().context));
        let automatic =
            Gpu::optional(None).map(|auto| (Arc::ptr_eq(&auto.context, &gpu.context), auto.takes_everything));
        let promising = listed.hardware && listed.to_string().contains("accelerated");
        assert_eq!(automatic.ok(), promising.then_some((true, false)));
    });
}

#[test]
fn a_plan_takes_the_named_device_or_says_which_there_are() {
    with_gpu(|gpu| {
        let name = &gpu.context.queue.device().physical_device().properties().device_name;
        let plan = |backend, device: &str| {
            Plan::<Vec<f32>>::builder(Euclidean::new(64)).backend(backend).device(device).build()
        };
        for backend in [Backend::Auto, Backend::Vulkan] {
            let taken = plan(backend, name).unwrap().settings.gpu.clone().unwrap();
            assert!(Arc::ptr_eq(&taken.context, &gpu.context));
            assert_eq!(taken.takes_everything, backend == Backend::Vulkan);
            let error = plan(backend, "abacus").unwrap_err();
            assert!(matches!(&error, ConfigError::NoDevice(fault) if fault.contains(name)), "{error}");
        }
        assert!(plan(Backend::Cpu, "abacus").unwrap().settings.gpu.is_none());
    });
}
