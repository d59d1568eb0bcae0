use super::*;

#[tokio::test]
async fn boto3_passes_its_suite_through_two_nodes_in_turn() {
    let cluster = Nodes::start(2, "10s", CONFIG).await;
    run_boto3_suite(&[&cluster.nodes[0], &cluster.nodes[1]]).await;
}

#[tokio::test]
async fn each_message_reaches_the_dead_letter_queue_once_through_kills() {
    const COUNT: usize = 2000;
    let mut cluster = Nodes::start(2, "10s", "").await;
    create_with_dead_letter_queue(&cluster.nodes[0]).await;
    for first in (0..COUNT).step_by(1000) {
        cluster.nodes[0].send_bodies("q", first..first + 1000).await;
    }
    for round in 0.. {
        let node = &mut cluster.nodes[round % 2];
        if node.claim("q", json!({ "max": 500 })).await == json!([])
            && node.get("q").await["counts"]["leased"] == 0
        {
            break;
        }
        if round < 3 {
            node.start().await;
        }
    }
    eventually("the last move", async || {
        cluster.nodes[0].claim("q", json!({ "max": 500 })).await;
        cluster.nodes[0].get("spoiled").await["counts"]["ready"].as_u64() >= Some(COUNT as u64)
    })
    .await;
    let mut moved: Vec<usize> =
        cluster.nodes[1].drain("spoiled").await.iter().map(|body| body.parse().unwrap()).collect();
    moved.sort_unstable();
    assert_eq!(moved, Vec::from_iter(0..COUNT));
}
