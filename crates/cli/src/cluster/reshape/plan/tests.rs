use fastrand::Rng;

use super::*;

fn id(number: usize) -> NodeId {
    NodeId([number as u8; 20])
}

fn blank(number: usize, host: u8, is_member: bool) -> (NodeId, Node) {
    let address = Address { host: format!("host{host}"), port: number as u16 };
    let slots = SlotSet::default();
    (id(number), Node { address, master: None, slots, is_member, is_reachable: true })
}

/// Nodes on these hosts, of which the first are masters and the rest are dealt out to them.
fn cluster(masters: usize, hosts: &[u8]) -> Shape {
    let first = |index: usize| (index * SLOT_COUNT / masters) as u16;
    let nodes = hosts.iter().enumerate().map(|(index, &host)| {
        let (own, mut node) = blank(index, host, true);
        match index < masters {
            true => node.slots = (first(index)..=first(index + 1) - 1).into(),
            false => node.master = Some(id(index % masters)),
        }
        (own, node)
    });
    Shape(nodes.collect())
}

fn add(shape: &mut Shape, hosts: &[u8], masters: Option<usize>) -> Goal {
    let nodes: Vec<_> = hosts.iter().zip(100..).map(|(&host, n)| blank(n, host, false)).collect();
    let goal = Goal::Add { nodes: nodes.iter().map(|(id, _)| *id).collect(), masters };
    shape.0.extend(nodes);
    goal
}

fn remove(nodes: &[usize], shrink: bool) -> Goal {
    Goal::Remove { nodes: nodes.iter().map(|&number| id(number)).collect(), shrink }
}

/// Applies a step, asserting what a cluster would refuse it for.
fn take(shape: &mut Shape, step: &Step) {
    let is_empty = |id| shape.0[id].slots.is_empty() && shape.replicas(*id).is_empty();
    let leads = |id| shape.0[id].master.is_none() && shape.0[id].is_member;
    let is_allowed = match step {
        Step::Join(node) => !shape.0[node].is_member,
        Step::Promote(node) => shape.0[node].master.is_some(),
        Step::Follow { node, master } => shape.0[node].is_member && is_empty(node) && leads(master),
        Step::Move { slots, from, to } => {
            slots.without(&shape.0[from].slots).is_empty() && leads(to)
        }
        Step::Remove(node) => is_empty(node),
    };
    assert!(is_allowed, "{step:?} in {shape:#?}");
    shape.apply(step);
}

fn reach(shape: &mut Shape, goal: &Goal) -> Vec<Step> {
    let steps = plan(shape, goal).unwrap();
    steps.iter().for_each(|step| take(shape, step));
    steps
}

fn owners(shape: &Shape) -> Vec<NodeId> {
    shape.masters(|_, node| !node.slots.is_empty())
}

fn ranges(shape: &Shape) -> usize {
    shape.0.values().map(|node| node.slots.ranges().len()).sum()
}

fn spread(numbers: impl Iterator<Item = usize> + Clone) -> usize {
    numbers.clone().max().unwrap() - numbers.min().unwrap()
}

fn slots_moved(steps: &[Step]) -> usize {
    steps.iter().map(|it| if let Step::Move { slots, .. } = it { slots.len() } else { 0 }).sum()
}

fn random_case(rng: &mut Rng) -> (Shape, Goal) {
    let (masters, host_count) = (rng.usize(1..6), rng.u8(1..5));
    let hosts = |rng: &mut Rng, count| (0..count).map(|_| rng.u8(..host_count)).collect::<Vec<_>>();
    let size = masters + rng.usize(..10);
    let mut shape = cluster(masters, &hosts(rng, size));
    for _ in 0..rng.usize(..8) {
        let (from, to) = (id(rng.usize(..masters)), id(rng.usize(..masters)));
        let slots = SlotSet::from(rng.u16(..16384)..=rng.u16(..20000));
        shape.apply(&Step::Move { slots: slots.intersection(&shape.0[&from].slots), from, to });
    }
    for node in shape.0.values_mut().filter(|node| node.master.is_some()) {
        node.master = Some(id(rng.usize(..masters)));
    }
    let count = rng.usize(1..5);
    let goal = match rng.u8(..3) {
        0 => add(&mut shape, &hosts(rng, count), rng.bool().then(|| rng.usize(..=count))),
        1 => remove(&(0..count).map(|_| rng.usize(..size)).collect::<Vec<_>>(), rng.bool()),
        _ => Goal::Rebalance { use_empty_masters: rng.bool() },
    };
    (shape, goal)
}

fn assert_reached(shape: &Shape, goal: &Goal, has_moved_slots: bool) {
    assert_eq!(plan(shape, goal).unwrap(), []);
    let owners = owners(shape);
    assert!(spread(owners.iter().map(|&id| shape.replicas(id).len())) <= 1);
    if has_moved_slots || matches!(goal, Goal::Rebalance { .. }) {
        assert!(spread(owners.iter().map(|id| shape.0[id].slots.len())) <= 1);
    }
    match goal {
        Goal::Add { nodes, .. } => {
            assert!(nodes.iter().all(|&id| owners.contains(&shape.head(id))))
        }
        Goal::Remove { nodes, .. } => assert!(nodes.iter().all(|id| !shape.0.contains_key(id))),
        Goal::Rebalance { .. } => {}
    }
    // No exchange would take a replica off its master's host without putting another on one.
    let host = |id: NodeId| &shape.0[&id].address.host;
    let replicas: Vec<_> = owners.iter().flat_map(|&id| shape.replicas(id)).collect();
    for &stuck in replicas.iter().filter(|&&id| host(id) == host(shape.head(id))) {
        let shares_host = |&id: &NodeId| [id, shape.head(id)].map(host).contains(&host(stuck));
        assert!(replicas.iter().all(shares_host));
    }
}

#[test]
fn any_plan_reaches_its_goal_with_the_fewest_slots_moved_and_can_be_resumed() {
    let mut planned = 0;
    for seed in 0..150 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let (before, goal) = random_case(&mut rng);
        if let Err(error) = plan(&before, &goal) {
            assert_eq!(error.to_string(), "no master with slots would be left");
            continue;
        }
        planned += 1;
        let mut after = before.clone();
        let steps = reach(&mut after, &goal);
        assert_reached(&after, &goal, slots_moved(&steps) > 0);

        let held = |id| before.0[&before.head(id)].slots.len();
        let owners = owners(&after);
        let (share, extras) = (SLOT_COUNT / owners.len(), SLOT_COUNT % owners.len());
        if slots_moved(&steps) > 0 {
            let kept: usize = owners.iter().map(|&id| held(id).min(share)).sum();
            let kept_extras = owners.iter().filter(|&&id| held(id) > share).count().min(extras);
            assert_eq!(slots_moved(&steps), SLOT_COUNT - kept - kept_extras);
        }
        assert!(ranges(&after) <= ranges(&before) + before.masters(|_, _| true).len());

        let mut resumed = before.clone();
        let done = &steps[..rng.usize(..=steps.len())];
        done.iter().for_each(|step| take(&mut resumed, step));
        let rest = reach(&mut resumed, &goal);
        assert_reached(&resumed, &goal, slots_moved(&steps) > 0);
        assert_eq!(slots_moved(done) + slots_moved(&rest), slots_moved(&steps));
        assert_eq!(self::owners(&resumed).len(), owners.len());
    }
    assert!(planned > 100);
}

#[test]
fn growing_and_shrinking_again_leaves_one_range_to_each_master() {
    let mut shape = cluster(3, &[0; 6]);
    let goal = add(&mut shape, &[0, 0], None);
    assert_eq!(slots_moved(&reach(&mut shape, &goal)), 4096);
    assert_eq!(ranges(&shape), 5);
    assert_eq!(slots_moved(&reach(&mut shape, &remove(&[100, 101], false))), 4096);
    assert_eq!(ranges(&shape), 3);
}

#[test]
fn new_nodes_fill_the_shards_before_they_form_new_ones() {
    for (masters, size, added, shards) in [
        (3, 3, 2, 5),
        (3, 6, 1, 3),
        (3, 6, 2, 4),
        (3, 6, 5, 5),
        (3, 5, 1, 3),
        (3, 5, 3, 4),
        (1, 3, 2, 1),
    ] {
        let mut shape = cluster(masters, &vec![0; size]);
        let goal = add(&mut shape, &vec![0; added], None);
        reach(&mut shape, &goal);
        assert_eq!(owners(&shape).len(), shards, "{added} nodes for {masters} shards of {size}");
    }
}

#[test]
fn a_pair_on_one_new_host_trades_replicas_with_a_shard_that_is_never_left_without() {
    let mut shape = cluster(3, &[1, 2, 3, 2, 3, 1]);
    let goal = add(&mut shape, &[4, 4], None);
    let steps = reach(&mut shape, &goal);
    let [Step::Follow { node: new, master: old_master }, Step::Follow { node: old, master }] =
        steps[2..4]
    else {
        panic!("{steps:?}")
    };
    assert_eq!([new, old_master, master], [id(101), id(usize::from(old.0[0]) - 3), id(100)]);
    assert!(steps[4..].iter().all(|step| matches!(step, Step::Move { .. })));
}

#[test]
fn a_removed_master_is_replaced_unless_its_shard_is_to_end() {
    let shape = cluster(2, &[0; 4]);
    let steps = |goal| plan(&shape, &goal).unwrap();
    assert_eq!(steps(remove(&[0], false)), [Step::Promote(id(2)), Step::Remove(id(0))]);
    let drain = Step::Move { slots: (0..=8191).into(), from: id(0), to: id(1) };
    let rehome = Step::Follow { node: id(2), master: id(1) };
    assert_eq!(steps(remove(&[0], true)), [drain, rehome, Step::Remove(id(0))]);
}

#[test]
fn a_cluster_that_needs_repair_first_is_refused() {
    let refusal = |shape: &Shape, goal| plan(shape, &goal).unwrap_err().to_string();
    let rebalance = || Goal::Rebalance { use_empty_masters: false };
    let mut shape = cluster(2, &[0; 4]);
    shape.edit(id(2), |node| node.is_reachable = false);
    assert!(refusal(&shape, rebalance()).starts_with("host0:2 is unreachable"));
    assert_eq!(plan(&shape, &remove(&[2], false)).unwrap(), [Step::Remove(id(2))]);
    shape.edit(id(0), |node| node.is_reachable = false);
    assert!(refusal(&shape, remove(&[0, 2], false)).contains("--takeover"));
    shape.edit(id(0), |node| node.slots = SlotSet::default());
    assert!(refusal(&shape, rebalance()).starts_with("8192 slots have no owner"));
}
